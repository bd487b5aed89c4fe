from unfreeze_cli import main

main(prog_name="unfreeze")
