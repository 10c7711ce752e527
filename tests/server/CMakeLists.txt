# The protocols are tested from outside, in tests/python.
tandem_test(server tandem_server)
