from sweeps.ui.cli import main

main()
