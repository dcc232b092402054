"""What Sansheng keeps, and the transactions that change it."""
