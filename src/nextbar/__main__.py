from nextbar.cli.main import main

main()
