name: refund
version: 1
question: {type: noul, instructions: Is a refund asked for?}
run: {path: refund.csv, fields: {id: ticket, expected: truth, noul: p}}
automation: {yes_at: 0.9, no_at: 0.1}
gates: {ece: {max: 0.05}}
