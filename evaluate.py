"""Measure what a fine-tune gained and forgot. `python evaluate.py --help` lists the choices."""

from fgf.cli.evaluate import main

if __name__ == "__main__":
    main()
