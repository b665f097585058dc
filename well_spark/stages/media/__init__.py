"""A folder of pictures and videos: which items it holds, and what text comes with them."""
