# GPU pretraining. See docs/clusters.md.
#   docker build -t vocabkit .
#   docker run --gpus all --ipc host -v "$PWD/runs:/home/vocabkit/runs" vocabkit \
#       vocabkit pretrain continued --model runs/adapted --corpus runs/pmc -o runs/continued
FROM python:3.14-slim-trixie

# PyPI's torch brings its own CUDA libraries, but torch.compile needs a compiler.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/vocabkit
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY vocabkit vocabkit
COPY pretrain pretrain
COPY finetune finetune
COPY resources resources
RUN pip install --no-cache-dir -c constraints.txt '.[train,scispacy,deepspeed]' \
    && pip install --no-cache-dir -c constraints.txt --no-deps --ignore-requires-python scispacy \
    && useradd --create-home --uid 1000 vocabkit

USER 1000
WORKDIR /home/vocabkit
CMD ["vocabkit", "--help"]
