tandem_test(qualify tandem_qualify)
