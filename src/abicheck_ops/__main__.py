from abicheck_ops.cli.main import run

run()
