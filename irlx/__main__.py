"""`python -m irlx`."""

from irlx.cli.main import main

if __name__ == "__main__":
    main()
