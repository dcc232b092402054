"""Parsers of documents, pictures and archives. They run in a sandbox; see `workspace.document_reader`."""
