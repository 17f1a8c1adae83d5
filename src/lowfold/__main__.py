"""Run the command line as ``python -m lowfold``."""

from lowfold.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
