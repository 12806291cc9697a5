import sys

from dopatorch.cli.main import main

sys.exit(main())
