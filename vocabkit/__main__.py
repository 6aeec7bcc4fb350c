"""`python -m vocabkit`, the form that distributed launchers start."""

from vocabkit.cli.main import main

if __name__ == "__main__":
    main()
