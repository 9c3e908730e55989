"""The method: sample, judge in both orders, resolve, train with DPO, evaluate.

Modules at this level take settings and tables and return tables. They reach a model only through
`protocols`, which `engines` implements on transformers.
"""
