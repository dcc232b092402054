"""Feishu and Lark, over lark-oapi's long connection and API client."""
