name: unjudged
version: 1
question: {type: choice}
run: absent.jsonl
gates: {ece: {max: 0.05}}
