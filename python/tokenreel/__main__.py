from tokenreel._cli import main

main()
