from hedgerow_console.cli import main

main()
