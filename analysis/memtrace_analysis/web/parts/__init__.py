"""What each part of the page shows. The templates and scripts of the same names draw it."""
