"""The live view: feeds follow Redis in threads, boards keep a summary, and views draw it."""
