tandem_test(base)
