"""Starting from an earlier proof, and saving an unfinished one."""
