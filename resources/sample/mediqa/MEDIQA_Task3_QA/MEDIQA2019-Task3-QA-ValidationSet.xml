<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task3-QA-ValidationSet>
	<Question QID="1">
		<QuestionText>How is hypertension treated?</QuestionText>
		<AnswerList>
			<Answer AID="1_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/diuretics</AnswerURL>
				<AnswerText>Diuretics: These drugs treat hypertension by helping the kidneys to remove salt.</AnswerText>
			</Answer>
			<Answer AID="1_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/hyperhidrosis</AnswerURL>
				<AnswerText>Hyperhidrosis: Heavy sweating often affects the palms and armpits.</AnswerText>
			</Answer>
			<Answer AID="1_Answer3" SystemRank="3" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/hypertension-treatment</AnswerURL>
				<AnswerText>Hypertension (Treatment): Less salt, more exercise and drugs such as lisinopril or amlodipine lower blood pressure.</AnswerText>
			</Answer>
			<Answer AID="1_Answer4" SystemRank="4" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/hypertension-symptoms</AnswerURL>
				<AnswerText>Hypertension (Symptoms): Most people notice nothing until complications appear.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="2">
		<QuestionText>What are the symptoms of hypothyroidism?</QuestionText>
		<AnswerList>
			<Answer AID="2_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/thyroiditis</AnswerURL>
				<AnswerText>Thyroiditis: An inflamed thyroid may become underactive, causing fatigue and bradycardia.</AnswerText>
			</Answer>
			<Answer AID="2_Answer2" SystemRank="2" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/thyroidectomy</AnswerURL>
				<AnswerText>Thyroidectomy: The gland is removed through a cut in the front of the neck.</AnswerText>
			</Answer>
			<Answer AID="2_Answer3" SystemRank="3" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/hypodontia</AnswerURL>
				<AnswerText>Hypodontia: Some people are born with fewer teeth than usual.</AnswerText>
			</Answer>
			<Answer AID="2_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/hypothyroidism-symptoms</AnswerURL>
				<AnswerText>Hypothyroidism (Symptoms): Tiredness, weight gain, constipation, dry skin and feeling cold are typical.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="3">
		<QuestionText>What is cholecystitis?</QuestionText>
		<AnswerList>
			<Answer AID="3_Answer1" SystemRank="1" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/laparoscopy</AnswerURL>
				<AnswerText>Laparoscopy: The surgeon works through small cuts with the help of a camera.</AnswerText>
			</Answer>
			<Answer AID="3_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/cystitis</AnswerURL>
				<AnswerText>Cystitis: Infection of the bladder causes burning on passing urine.</AnswerText>
			</Answer>
			<Answer AID="3_Answer3" SystemRank="3" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/gallstones</AnswerURL>
				<AnswerText>Gallstones: Stones can inflame the gallbladder and cause pain and fever.</AnswerText>
			</Answer>
			<Answer AID="3_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/cholecystitis</AnswerURL>
				<AnswerText>Cholecystitis: This is inflammation of the gallbladder, usually because a stone blocks its outlet.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
</MEDIQA2019-Task3-QA-ValidationSet>
