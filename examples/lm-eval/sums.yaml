task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: sums.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: "<｜User｜>What is {{a}} + {{b}}?<｜Assistant｜></think>"
doc_to_target: "{{a}} + {{b}} = {{a + b}}."
generation_kwargs: {until: ["\n"], max_gen_toks: 32, temperature: 0}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
