from tokenkiln.cli.app import main

main()
