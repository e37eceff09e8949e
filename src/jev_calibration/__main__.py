from jev_calibration.commands.main import main

raise SystemExit(main())
