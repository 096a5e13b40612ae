name: shop
version: "1.0.0"
tables:
  - name: orders
    description: One row for each order
    columns:
      orderid: long!
      placed_at: timestamptz!
      total: decimal(12,2)
      details: string
      region: string
    column_descriptions:
      orderid: Given by the till
    partition_by:
      - region
