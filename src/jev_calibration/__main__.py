from jev_calibration.cli.main import main

raise SystemExit(main())
