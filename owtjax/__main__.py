"""`python -m owtjax` is the `owtjax` command."""

from owtjax.cli.main import main

raise SystemExit(main())
