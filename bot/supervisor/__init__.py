"""The parent process of `sansheng run`: starts, restarts and stops the store, channels and workers."""
