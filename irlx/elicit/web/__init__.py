"""`irlx elicit --web`: a whole study in the browser."""
