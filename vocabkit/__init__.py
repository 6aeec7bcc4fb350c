"""Give BERT a medical vocabulary, pretrain it, and prove whether it helped.

Each stage is a subpackage, and its `__all__` is its public API: see docs/python.md.
"""

import os

from vocabkit.errors import VocabkitError

__version__ = "0.3.0"
__all__ = ["VocabkitError", "__version__"]

# OpenMP's threads spin while they wait for each other, which beside one busy process makes a step many times
# slower. A short spin (GNU's runtime counts it) still bridges the gaps between operations on an idle machine.
# The runtime reads these once, when torch loads it.
if os.environ.keys().isdisjoint({"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"}):
    os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT="1000")
