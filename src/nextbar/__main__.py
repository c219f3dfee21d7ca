from nextbar.cli.main import run

run()
