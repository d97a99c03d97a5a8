from tinymsnmt.cli.main import main

raise SystemExit(main())
