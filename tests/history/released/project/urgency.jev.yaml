name: urgency
version: 1
question: {type: score, instructions: How urgent is it?, criteria: [low, high]}
run: urgency.jsonl
signal: probability
gates: {ece: {max: 0.05}}
