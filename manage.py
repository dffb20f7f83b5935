#!/usr/bin/env python
from locksite.cli import main

if __name__ == "__main__":
    main()
