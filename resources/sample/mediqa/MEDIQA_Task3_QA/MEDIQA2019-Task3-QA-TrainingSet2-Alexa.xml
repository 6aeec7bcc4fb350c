<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task3-QA-TrainingSet2-Alexa>
	<Question QID="1">
		<QuestionText>What is neuropathy?</QuestionText>
		<AnswerList>
			<Answer AID="1_Answer1" SystemRank="1" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/nephropathy</AnswerURL>
				<AnswerText>Nephropathy: Kidney disease is detected by tests of blood and urine.</AnswerText>
			</Answer>
			<Answer AID="1_Answer2" SystemRank="2" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/neuropathy</AnswerURL>
				<AnswerText>Neuropathy: Neuropathy is damage to nerves. It causes numbness, tingling, pain or weakness, often in the feet.</AnswerText>
			</Answer>
			<Answer AID="1_Answer3" SystemRank="3" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/foot-care</AnswerURL>
				<AnswerText>Foot care: Wear shoes that fit and check the skin of your feet each day.</AnswerText>
			</Answer>
			<Answer AID="1_Answer4" SystemRank="4" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/diabetic-neuropathy</AnswerURL>
				<AnswerText>Diabetic neuropathy: Years of hyperglycemia can injure the nerves of the legs and hands.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="2">
		<QuestionText>How can osteoporosis be prevented?</QuestionText>
		<AnswerList>
			<Answer AID="2_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/exercise-and-bone</AnswerURL>
				<AnswerText>Exercise and bone: Walking and lifting weights slow the loss of bone with age.</AnswerText>
			</Answer>
			<Answer AID="2_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/otitis</AnswerURL>
				<AnswerText>Otitis: Infection of the middle ear is common in children.</AnswerText>
			</Answer>
			<Answer AID="2_Answer3" SystemRank="3" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/osteoporosis-diagnosis</AnswerURL>
				<AnswerText>Osteoporosis (Diagnosis): A scan measures the density of the hip and spine.</AnswerText>
			</Answer>
			<Answer AID="2_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/osteoporosis-prevention</AnswerURL>
				<AnswerText>Osteoporosis (Prevention): Regular exercise, enough calcium and vitamin D, and not smoking help to keep bones strong.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="3">
		<QuestionText>What are the side effects of chemotherapy?</QuestionText>
		<AnswerList>
			<Answer AID="3_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/neutropenia</AnswerURL>
				<AnswerText>Neutropenia: Chemotherapy lowers the white cell count, which makes infection more likely.</AnswerText>
			</Answer>
			<Answer AID="3_Answer2" SystemRank="2" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/chemotherapy-schedule</AnswerURL>
				<AnswerText>Chemotherapy (Schedule): Treatment is given in cycles, with weeks of rest between them.</AnswerText>
			</Answer>
			<Answer AID="3_Answer3" SystemRank="3" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/physiotherapy</AnswerURL>
				<AnswerText>Physiotherapy: Guided exercise restores movement after an injury.</AnswerText>
			</Answer>
			<Answer AID="3_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/chemotherapy-side-effects</AnswerURL>
				<AnswerText>Chemotherapy (Side effects): Nausea, fatigue, hair loss, neutropenia and neuropathy are common.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="4">
		<QuestionText>What causes gastritis?</QuestionText>
		<AnswerList>
			<Answer AID="4_Answer1" SystemRank="1" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/gastroscopy</AnswerURL>
				<AnswerText>Gastroscopy: A thin camera is passed through the mouth to view the stomach.</AnswerText>
			</Answer>
			<Answer AID="4_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/gingivitis</AnswerURL>
				<AnswerText>Gingivitis: Plaque on the teeth makes the gums red and swollen.</AnswerText>
			</Answer>
			<Answer AID="4_Answer3" SystemRank="3" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/helicobacter-pylori</AnswerURL>
				<AnswerText>Helicobacter pylori: This bacterium lives in the stomach and inflames its lining.</AnswerText>
			</Answer>
			<Answer AID="4_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/gastritis-causes</AnswerURL>
				<AnswerText>Gastritis (Causes): Helicobacter infection, anti-inflammatory drugs and alcohol are the usual causes.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
</MEDIQA2019-Task3-QA-TrainingSet2-Alexa>
