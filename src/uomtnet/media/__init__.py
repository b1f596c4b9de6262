"""Images, video, letterboxing and drawing."""
