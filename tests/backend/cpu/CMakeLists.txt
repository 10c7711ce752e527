tandem_test(cpu tandem_cpu)
