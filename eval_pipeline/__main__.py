from eval_pipeline.cli.app import main

main()
