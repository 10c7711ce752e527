task: sums_choice
dataset_path: json
dataset_kwargs: {data_files: {test: sums.jsonl}}
test_split: test
output_type: multiple_choice
doc_to_text: "<｜begin▁of▁sentence｜><｜User｜>What is {{a}} + {{b}}?<｜Assistant｜></think>{{a}} + {{b}} ="
doc_to_choice: "{{[(a + b + 1) | string, (a + b) | string, (a + b + 10) | string]}}"
doc_to_target: 1
metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]
