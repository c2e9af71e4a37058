# What the scripted model says to each question, step by step. {reply} is the message just before.
# The script is model-written, and its mistakes are put there on purpose.

How many customers are there?:
  legacy: [SELECT count(*) FROM customer]
  deep:
    - list_tables: {}
    - final_query: {sql: SELECT count(*) AS customers FROM customer, explanation: Counts the customers.}

And how many of them are in debt?:
  legacy: [SELECT count(*) FROM customer WHERE acctbal < 0]
  deep:
    - describe_table: {name: customer}
    - final_query: {sql: SELECT count(*) FROM customer WHERE acctbal < 0, explanation: Debt is a negative balance.}

How many customers are in the building segment?:
  legacy: [SELECT count(*) FROM customer WHERE mktsegment = 'building']
  deep:
    - run_sql: {sql: SELECT DISTINCT mktsegment FROM customer}
    - final_query:
        sql: SELECT count(*) FROM customer WHERE mktsegment = 'BUILDING'
        explanation: Segments are stored in capitals.

What is the largest order worth?:
  legacy: [SELECT max(amount) FROM orders]
  deep:
    - run_sql: {sql: SELECT max(amount) FROM orders}
    - describe_table: {name: orders}
    - final_query: {sql: SELECT max(totalprice) FROM orders, explanation: An order's worth is its total price.}

How many orders were there that year?:
  legacy:
    - "ASK: Which year do you mean?"
    - SELECT count(*) FROM orders WHERE year(orderdate) = {reply}
  deep:
    - ask_user: {question: "Which year do you mean?"}
    - final_query:
        sql: SELECT count(*) AS orders FROM orders WHERE year(orderdate) = {reply}
        explanation: Counts the orders of {reply}.

Which customers are happiest?:
  legacy: ["CANNOT: No table records satisfaction."]
  deep:
    - list_tables: {}
    - decline: {reason: No table records satisfaction.}
