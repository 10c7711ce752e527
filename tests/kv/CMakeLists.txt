tandem_test(kv tandem_kv)
