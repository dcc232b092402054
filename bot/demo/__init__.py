"""`sansheng demo`: one edict through the real court, with a scripted model."""
