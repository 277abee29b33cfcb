"""What a model makes of a survey: classes, EU, AU, DRUE and the categories."""
