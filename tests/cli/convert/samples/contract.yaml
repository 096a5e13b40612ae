apiVersion: v3.1.0
kind: DataContract
id: 7f0c
name: Shop orders
version: 1.10
servers:
  - {server: main, type: postgresql}
schema:
  - name: Orders
    physicalName: shop.orders_v1
    description: One row for each order
    properties:
      - {name: id, logicalType: integer, physicalType: int8, required: true, primaryKey: true}
      - {name: day, logicalType: date, partitioned: true, description: When it was placed}
      - {name: units, logicalType: integer, logicalTypeOptions: {format: i16}}
      - {name: seen, logicalType: timestamp, logicalTypeOptions: {timezone: true}}
      - {name: total, logicalType: number}
      - name: lines
        logicalType: array
        items:
          logicalType: object
          properties:
            - {name: sku, logicalType: string, required: true}
