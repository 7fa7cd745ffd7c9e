from aftershock.cli.main import main

main()
