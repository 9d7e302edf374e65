from pagefault.cli import main

raise SystemExit(main())
