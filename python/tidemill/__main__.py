from tidemill._launcher import main

main()
