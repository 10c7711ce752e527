tandem_test(cpu tandem_device)
