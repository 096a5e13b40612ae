version: 2
models:
  - name: Orders
    description: One row for each order
    config:
      partition_by: {field: placed, data_type: timestamp, granularity: month}
    constraints:
      - {type: primary_key, columns: [id]}
    columns:
      - {name: id, data_type: int64, description: "{{ doc('id') }}"}
      - name: placed
        data_type: timestamp
        constraints: [{type: not_null}]
      - name: no
        data_type: numeric(12,2)
        description: Its number, in café style
        data_tests: [unique, not_null]
      - name: note
        data_type: string
        data_tests: [{not_null: {where: "id > 5"}}]
      - name: untyped
sources:
  - name: shop
    tables:
      - name: people
        identifier: raw_people
        columns:
          - {name: tags, data_type: array<string>}
