tandem_test(experts tandem_experts)
