name: factotum
services:
  app:
    project: .
    language: python
    host: function
